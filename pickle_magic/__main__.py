"""`python -m pickle_magic PATH...`"""

import sys

from pickle_magic._command.paths import main

if __name__ == "__main__":
    sys.exit(main())
