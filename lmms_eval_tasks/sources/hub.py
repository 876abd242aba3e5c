"""Turn a folder or a Hub id into a local path."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lmms_eval_tasks.errors import HallucError

_HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")


@dataclass(frozen=True)
class Source:
    path: Path
    hub_id: str | None = None
    revision: str | None = None


def locate(name: str, suffixes: Sequence[str]) -> Source:
    """`name` is a local path, or `owner/name[@revision]`, of which the files with these suffixes are fetched."""
    path = Path(name).expanduser()
    if name and path.exists():
        return Source(path.absolute())
    if not (match := _HUB_ID.fullmatch(name)):
        raise HallucError(f"{name!r} is neither an existing path nor a Hub id such as owner/name.")
    snapshot = _download(match["repo"], match["revision"], suffixes)
    return Source(snapshot, match["repo"], revision=snapshot.name)


def _download(repo: str, revision: str | None, suffixes: Sequence[str]) -> Path:
    from huggingface_hub import errors, snapshot_download

    patterns = [f"*{spelling}" for suffix in suffixes for spelling in (suffix, suffix.upper())]
    try:
        return Path(snapshot_download(repo, repo_type="dataset", revision=revision, allow_patterns=patterns))
    except errors.GatedRepoError as error:
        raise HallucError(
            f"The data set {repo} is gated. Accept its terms on the Hub and run `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise HallucError(f"The data set {repo} has no revision {revision!r}.") from error
    except errors.RepositoryNotFoundError as error:
        raise HallucError(
            f"{repo!r} is neither a local path nor a data set on the Hub. If it is private, run `hf auth login`."
        ) from error
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError, errors.HFValidationError) as error:
        raise HallucError(
            f"{repo!r} is not a local path, and it could not be fetched from the Hub: {error.__cause__ or error}"
        ) from error
