"""The user's own images, one sub-folder a class."""

from pathlib import Path

import pandas as pd

from cxrprep.manifests.columns import MASK, SIDECAR, SPLIT
from cxrprep.pipeline.readers.formats import IMAGE_ENDINGS
from cxrprep.pipeline.scan.clutter import find_discs, find_previews, find_second_copies
from cxrprep.pipeline.scan.contents import fill_from_headers, find_sidecars, not_images, read_contents
from cxrprep.pipeline.scan.files import is_document, same_file, walk
from cxrprep.pipeline.scan.folder_names import interpret_folders
from cxrprep.pipeline.scan.join_tables import join_tables
from cxrprep.pipeline.scan.masks import find_masks, pair_masks, pairing_notes
from cxrprep.pipeline.scan.options import ScanOptions
from cxrprep.pipeline.scan.release import SECOND_COPY
from cxrprep.pipeline.scan.result import ScanResult


def scan(root: Path, options: ScanOptions) -> ScanResult:
    """Return every image under the root, with the class that its folders or the tables beside it give."""
    left_out: list[tuple[str, str]] = []
    notes: list[str] = []
    files = walk(root, lambda folder: same_file(root / folder, options.masks), left_out)
    images = files
    # Tables, sidecars and signs of a disc are looked for among these few, which is quicker than among all.
    others = [path for path in files if not path.lower().endswith(IMAGE_ENDINGS)]

    def leave_out(reasons: dict[str, str]) -> None:
        nonlocal images
        left_out.extend(reasons.items())
        images = [path for path in images if path not in reasons] if reasons else images

    leave_out({path: "not an image" for path in others if is_document(path)})
    discs = find_discs(others)
    if not options.all_images:
        leave_out(find_previews(images, others, discs))
    copies = find_second_copies(images, root)
    leave_out(dict.fromkeys(copies, SECOND_COPY))
    masks = sorted(find_masks(images, root, options))
    leave_out(dict.fromkeys(masks, "a mask"))
    contents = read_contents(images, root, options)
    leave_out(not_images(contents, options))
    if not images:
        return ScanResult([], left_out)

    places = [path.rpartition("/")[0] for path in images]
    meant = interpret_folders(set(places), discs)
    rows = pd.DataFrame({"path": images}, dtype=str)
    rows["label"] = [meant[place].label for place in places]
    rows[SPLIT] = [meant[place].part for place in places]
    rows[SIDECAR] = find_sidecars(images, others, root, options)
    if options.unlabelled:
        rows["label"] = ""
    if masks and not options.masks:
        rows[MASK] = paired = pair_masks(images, masks)
        notes += pairing_notes(images, paired)
    rows = join_tables(rows, others, copies, root, options, notes)
    if MASK in rows and (named := rows["path"].isin(rows[MASK])).any():
        left_out += [(path, "a mask") for path in rows["path"][named]]
        rows = rows[~named]
    found = fill_from_headers(rows, root, options, contents)
    return ScanResult(found.rows, left_out, notes + found.notes, modalities=found.modalities)
