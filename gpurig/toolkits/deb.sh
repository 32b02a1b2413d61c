# Unpacks the toolkit's packages from NVIDIA's local .deb repository.
# apt would bring in Ubuntu's gcc and Java with them, and their scripts only make links.
set -eu
umask 022
cd /gpurig-input

unpack() {
    dpkg-deb --extract "$1" part
    # One package can have a link where another has the folder itself. Both are gathered later.
    find part -type l \( -name include -o -name lib64 \) -delete
    cp --archive --link --force part/. /
    rm -r part
}

dpkg-deb --extract installer repository
rm installer
for deb in repository/var/cuda-repo-*/*.deb; do
    case $(dpkg-deb --field "$deb" Package) in
    cuda-drivers* | cuda-compat-*) ;;
    cuda-nsight* | cuda-nvvp-* | cuda-samples-* | cuda-demo-suite-* | cuda-documentation-*) ;;
    cuda-* | libcublas*) unpack "$deb" ;;
    esac
done
rm -r repository
