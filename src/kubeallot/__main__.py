from kubeallot.cli.main import run

run()
