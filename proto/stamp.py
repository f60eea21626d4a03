"""`stamp.py write` records which contract the generated code came from; `check` compares."""

import hashlib
import sys
from pathlib import Path

CONTRACT = Path(__file__).resolve().parent
STAMP = CONTRACT.parent / "client/shortlist/v1/proto.sha256"

digest = hashlib.sha256(
    "".join(path.read_text("utf-8") for path in sorted(CONTRACT.rglob("*.proto"))).encode()
).hexdigest()
if sys.argv[1] == "write":
    STAMP.write_text(digest + "\n")
elif STAMP.read_text().strip() != digest:
    sys.exit("proto/ has changed since the code was generated. Run `make proto`.")
