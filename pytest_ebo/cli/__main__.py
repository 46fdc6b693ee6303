from pytest_ebo.cli import main

raise SystemExit(main())
