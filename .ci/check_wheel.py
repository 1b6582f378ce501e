"""The installed wheel holds what it should and no more, and threadpoolctl controls its own copy of libgomp."""

import re
from importlib.metadata import files

from threadpoolctl import ThreadpoolController

from borrowfit._native.threads import thread_count

EXPECTED = re.compile(
    r"borrowfit/(.*\.(py|pyi|so)|py\.typed|datasets/\w+\.csv)|borrowfit\.libs/libgomp-.*|borrowfit-.*\.dist-info/.*"
)

stray = [file for file in files("borrowfit") if not EXPECTED.fullmatch(str(file))]
assert not stray, stray

(bundled,) = (file.locate().resolve() for file in files("borrowfit") if file.name.startswith("libgomp"))
libgomp = ThreadpoolController().select(filepath=str(bundled))
for threads in (1, 2):
    with libgomp.limit(limits=threads):
        assert thread_count(None) == threads
