from benchmarks.table import main

main()
