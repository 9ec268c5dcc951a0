"""A name may hold slashes, so the routes with longer endings come first."""

from typing import Annotated, Literal

from django.db.models import QuerySet
from ninja import Path, Router
from pydantic import Field

from agentsite.api import adk_events, inputs, outputs
from agentsite.api.auth import Request
from agentsite.api.inputs import SESSION, SessionPath
from agentsite.ledger import artifacts
from agentsite.ledger import models as rows
from agentsite.turns import actions
from runtime.jsondata import clean_text

router = Router(tags=["Artifacts"])

ARTIFACTS = f"{SESSION}/artifacts"
ARTIFACT = ARTIFACTS + "/{path:artifact_name}"

#: Marks what was saved as a text part, and so is given back as one.
TEXT = "text/plain; charset=utf-8"


class ArtifactPath(SessionPath):
    artifact_name: str


class VersionPath(ArtifactPath):
    version_id: Annotated[int, Field(ge=0)] | Literal["latest"]

    @property
    def version(self) -> int | None:
        return None if self.version_id == "latest" else self.version_id


@router.get(ARTIFACTS, response=list[str])
def list_artifacts(request: Request, at: Path[SessionPath]) -> list[str]:
    visible = artifacts.visible_in(actions.own_session(request.auth, at.key))
    return sorted(set(visible.values_list("name", flat=True)))


@router.post(ARTIFACTS, response=outputs.ArtifactVersion)
def save_artifact(
    request: Request, at: Path[SessionPath], body: inputs.NewArtifact
) -> outputs.ArtifactVersion:
    """Add a version. A name that starts with `user:` is shared by the user's sessions in this app."""
    if blob := body.artifact.inline_data:
        data, mime_type = blob.data, blob.mime_type or "application/octet-stream"
    elif body.artifact.text is not None:
        data, mime_type = body.artifact.text.encode(), TEXT
    else:
        raise actions.Invalid("An artifact is a part with text or inlineData.")
    return _metadata(actions.save_artifact(request.auth, at.key, body.filename, data, mime_type))


@router.get(ARTIFACT + "/versions/{version_id}/metadata", response=outputs.ArtifactVersion)
def describe_version(request: Request, at: Path[VersionPath]) -> outputs.ArtifactVersion:
    return _metadata(_find(request, at, at.version))


@router.get(ARTIFACT + "/versions/metadata", response=list[outputs.ArtifactVersion])
def describe_versions(request: Request, at: Path[ArtifactPath]) -> list[outputs.ArtifactVersion]:
    return [_metadata(artifact) for artifact in _versions(request, at)]


@router.get(ARTIFACT + "/versions/{version_id}", response=outputs.Part)
def load_version(request: Request, at: Path[VersionPath]) -> outputs.Part:
    return _content(_find(request, at, at.version))


@router.get(ARTIFACT + "/versions", response=list[int])
def list_versions(request: Request, at: Path[ArtifactPath]) -> list[int]:
    return [artifact.version for artifact in _versions(request, at)]


@router.get(ARTIFACT, response=outputs.Part)
def load_artifact(request: Request, at: Path[ArtifactPath], version: int | None = None) -> outputs.Part:
    return _content(_find(request, at, version))


@router.delete(ARTIFACT)
def delete_artifact(request: Request, at: Path[ArtifactPath]) -> None:
    """Remove every version."""
    actions.delete_artifact(request.auth, at.key, at.artifact_name)


def _versions(request: Request, at: ArtifactPath) -> QuerySet[rows.Artifact]:
    visible = artifacts.visible_in(actions.own_session(request.auth, at.key))
    return visible.filter(name=clean_text(at.artifact_name)).order_by("version")


def _find(request: Request, at: ArtifactPath, version: int | None) -> rows.Artifact:
    artifact = artifacts.find(actions.own_session(request.auth, at.key), at.artifact_name, version)
    if artifact is None:
        raise actions.NotFound("There is no such artifact, or no such version of it.")
    return artifact


def _content(artifact: rows.Artifact) -> outputs.Part:
    data = artifacts.read(artifact)
    if artifact.mime_type == TEXT:
        return {"text": data.decode(errors="replace")}
    return adk_events.inline(data, artifact.mime_type)


def _metadata(artifact: rows.Artifact) -> outputs.ArtifactVersion:
    return {
        "version": artifact.version,
        "canonicalUri": adk_events.artifact_uri(artifact.name, artifact.version),
        "customMetadata": {},
        "createTime": artifact.created_at.timestamp(),
        "mimeType": artifact.mime_type,
    }
