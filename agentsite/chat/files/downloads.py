"""File downloads that a browser cannot execute."""

from django.http import FileResponse
from django.http.response import HttpResponseBase
from django.utils.cache import patch_cache_control
from django.utils.http import content_disposition_header

from agentsite.ledger import models as rows
from agentsite.ledger.uploads import safe_name
from agentsite.rendering.transcript import PICTURES

# Browsers use an inline style to display a picture.
SANDBOX_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox"


def artifact_response(artifact: rows.Artifact) -> HttpResponseBase:
    """Only pictures get their real type, or a page could load the file as a script of this site."""
    is_picture = artifact.mime_type in PICTURES
    content_type = artifact.mime_type if is_picture else "application/octet-stream"
    response = FileResponse(artifact.file.open("rb"), content_type=content_type)
    return as_download(response, artifact.name.removeprefix("user:"), inline=is_picture)


def as_download(response: HttpResponseBase, name: str, *, inline: bool = False) -> HttpResponseBase:
    response["Content-Disposition"] = content_disposition_header(not inline, safe_name(name)) or ""
    response["Content-Security-Policy"] = SANDBOX_POLICY
    patch_cache_control(response, private=True, no_cache=True)
    return response
