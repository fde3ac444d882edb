from turboloader._cli import main

raise SystemExit(main())
