"""ray job submit --working-dir . -- python jobs/predict.py BUNDLE --data MANIFEST --out FILE"""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "platform"))
    from plica.cli import main

    main(["batch", *sys.argv[1:]])
