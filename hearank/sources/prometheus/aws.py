"""Signing requests for Amazon Managed Service for Prometheus."""

from requests.auth import AuthBase

from hearank.core import SourceError
from hearank.core.errors import MissingExtraError


def aws_signer(region: str) -> tuple[AuthBase, list[str]]:
    """A signer with the credentials that AWS's own tools would find, and the secrets to keep out of every message."""
    try:
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
        from requests_aws4auth import AWS4Auth
    except ImportError:
        raise SourceError(str(MissingExtraError("`aws_region`", "aws"))) from None
    remedy = "Give this machine or pod a role, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    try:
        if (credentials := Session().get_credentials()) is None:
            raise SourceError(f"`aws_region` is set, but there are no AWS credentials. {remedy}")
        current = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        raise SourceError(f"Cannot get AWS credentials: {str(error).rstrip('.')}. {remedy}") from None
    signer: AuthBase = AWS4Auth(region=region, service="aps", refreshable_credentials=credentials)
    return signer, [secret for secret in (current.secret_key, current.token) if secret]
