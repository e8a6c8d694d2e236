# One task to a line. These count the primes below each number, so they take uneven times.
seq 2 400000 | factor | awk 'NF == 2' | wc -l
seq 2 50000 | factor | awk 'NF == 2' | wc -l
seq 2 250000 | factor | awk 'NF == 2' | wc -l
seq 2 900000 | factor | awk 'NF == 2' | wc -l
seq 2 120000 | factor | awk 'NF == 2' | wc -l
seq 2 30000 | factor | awk 'NF == 2' | wc -l
seq 2 600000 | factor | awk 'NF == 2' | wc -l
seq 2 80000 | factor | awk 'NF == 2' | wc -l
seq 2 300000 | factor | awk 'NF == 2' | wc -l
seq 2 150000 | factor | awk 'NF == 2' | wc -l
seq 2 700000 | factor | awk 'NF == 2' | wc -l
seq 2 20000 | factor | awk 'NF == 2' | wc -l
