"""Fetches the UCR, UEA and TSER archives, whose data sets are the records of Zenodo's `tsml` community."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nas1d.bench.data.public.download import base_url, cache_folder, download, require_folder
from nas1d.bench.data.public.transfer import read_url
from nas1d.bench.data.readers.pairs import find_pair
from nas1d.strategies.core.errors import InputError


def archive_pair(name: str, local_copy: Path | None) -> tuple[str, Path, Path]:
    """Return a data set's title, training file and test file, which are downloaded if they are not there yet."""
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name):
        raise InputError(f"{name!r} is not the name of a data set; ucr:ECG200 is one")
    if local_copy:
        require_folder(local_copy)
        subfolders = (path for path in local_copy.iterdir() if path.name.lower() == name.lower() and path.is_dir())
        return find_pair(next(subfolders, local_copy), name)
    folder, wanted = cache_folder("ucr", name.lower()), {f"{name}_{part}.ts".lower() for part in ("train", "test")}
    if not wanted <= {path.name.lower() for path in folder.glob("*")}:
        fitting = ([file for file in record if file[0].lower() in wanted] for record in _zenodo_records())
        files = next((pair for pair in fitting if len(pair) == 2), None)
        if files is None:
            raise InputError(f"the archives have no data set named {name}; timeseriesclassification.com lists them")
        for title, url, checksum in files:
            download(url, folder / title, checksum, show_bytes=True)
    return find_pair(folder, name)


def _zenodo_records() -> Iterator[list[tuple[str, str, str]]]:
    """Yield the files of each Zenodo record, as their names, URLs and checksums."""
    url: Any = f"{base_url('NAS1D_ZENODO_URL', 'https://zenodo.org')}/api/communities/tsml/records?size=25&sort=oldest"
    while url:
        content = read_url(url)
        try:
            page = json.loads(content)
            for record in page["hits"]["hits"]:
                yield [(file["key"], file["links"]["self"], file["checksum"]) for file in record.get("files", [])]
            url = page["links"].get("next")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{url} did not answer with a list of records; --from DIR reads a copy") from error
