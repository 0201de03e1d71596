import sys

from streamclf.cli.main import main

sys.exit(main())
