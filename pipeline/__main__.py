"""`python -m pipeline`, and the application that spark-submit runs."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Run as a script, this folder comes first on the path, and its names would hide others.
    sys.path = [entry for entry in sys.path if Path(entry) != Path(__file__).parent]
    from pipeline.cli import main

    main()
