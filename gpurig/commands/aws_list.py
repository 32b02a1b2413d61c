"""`aws-list`: finds what gpurig has launched in an AWS account."""

from gpurig.aws.inventory import Survey, survey


def aws_list(region: str | None, profile: str | None) -> Survey:
    """Returns every user's launches in the region, or in each enabled region if it is "all"."""
    return survey(region, profile)
