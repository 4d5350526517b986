"""Write the provenance file of one job, and delete its predecessors."""

import re
from pathlib import Path

output = Path(snakemake.output[0])
output.write_text(snakemake.params.text)
Path(snakemake.log[0]).write_text(f"Wrote {output.name}\n")
# Without its predecessors, returning to earlier settings also creates a new file, and so runs the job again.
for path in output.parent.iterdir():
    if path.stem != output.stem and re.fullmatch(r"[0-9a-f]+\.(json|log)", path.name):
        path.unlink()
