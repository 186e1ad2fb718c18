from planrun._cli.main import main

main()
