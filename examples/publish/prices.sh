#!/bin/sh
# The steps of publishing prices.csv. They work on a copy, so what goes out is what the approver saw.
set -eu

# The request is one line of JSON in which `run` comes second, and a run's id needs no unescaping.
run=$(sed 's/^{"capability":"[^"]*","run":"\([^"]*\)".*/\1/')
staged="staged/$run.csv"

case $1 in
stage)
    mkdir -p staged site
    cp prices.csv "$staged"
    printf %s "$staged"
    ;;
validate)
    awk -F, '
        { sub(/\r$/, "") }
        NR > 1 && NF > 0 && (NF != 2 || $2 !~ /^[0-9]+\.[0-9][0-9]$/) {
            print "line " NR " of prices.csv is not ITEM,0.00: " $0 > "/dev/stderr"
            exit 1
        }' "$staged"
    printf yes
    ;;
compare)
    # diff exits with 1 when the files differ.
    diff -uN -L published -L proposed site/prices.csv "$staged" || [ $? = 1 ]
    ;;
publish)
    mv "$staged" site/prices.csv
    printf site/prices.csv
    ;;
esac
