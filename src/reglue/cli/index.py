"""``reglue index``: write the ``.idx`` of a ``.rec``."""

import os
from argparse import Namespace

from reglue.cli.output import Outcome
from reglue.core.progress import progress
from reglue.formats import files, records, text


def main(arguments: Namespace) -> Outcome:
    path = arguments.index or f"{os.path.splitext(arguments.record)[0]}.idx"
    reader, count = records.RecordReader(arguments.record), 0
    if os.path.exists(path) and os.path.samefile(path, arguments.record):
        raise ValueError(f"The index would replace {arguments.record} itself. Give it another name.")
    with files.replacing(path) as file, progress("Indexing", None, "records") as bar:
        for offset in reader.offsets():
            key = records.unpack_labelled(reader.read(offset)[0])[0][2] if arguments.ids else count
            file.write(text.index_line(key, offset))
            count += 1
            bar.update()
    return Outcome({"file": path, "records": count}, f"{path}: {count:,} records")
