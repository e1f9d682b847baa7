from plica.cli import main

main()
