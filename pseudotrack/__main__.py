from pseudotrack.cli.app import main

main()
