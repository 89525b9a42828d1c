from flipsafe.cli import main

main()
