import sys

from quantmill.cli import main

sys.exit(main())
