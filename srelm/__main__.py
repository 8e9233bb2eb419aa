from srelm._cli import main

main(prog_name="srelm")
