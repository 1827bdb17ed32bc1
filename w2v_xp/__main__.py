from w2v_xp.cli.main import main

main()
