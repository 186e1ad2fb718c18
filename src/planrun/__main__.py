from planrun._faces.cli.main import main

main()
