# Unpacks the toolkit's packages from NVIDIA's local .deb repository.
# They are not installed with apt, which would bring in Ubuntu's gcc and Java. Their install
# scripts can be skipped, because they only make links.
set -eu
umask 022
cd /gpurig-input

unpack() {
    dpkg-deb --extract "$1" part
    # One package can have a link where another has a real folder, so such links are deleted. gpurig
    # later gathers the files from both places.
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
