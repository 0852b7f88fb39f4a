from hearank.cli import main

main()
