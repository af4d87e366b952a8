from ivec.cli.main import main

main(prog_name="ivec")
