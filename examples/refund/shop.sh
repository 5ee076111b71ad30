#!/bin/sh
# A pretend shop. Each call's request is one line of JSON on stdin.
set -eu
request=$(cat)

# Prints the text of a member of the request. A real capability would use a JSON library.
member() {
    printf '%s' "$request" | sed -n "s/.*\"$1\":\"\([^\"\\\\]*\)\".*/\1/p"
}

case $1 in
look-up)
    # The order service is flaky: it turns down the first attempt at every call.
    if ! grep -qs "$(member call)" attempts.log; then
        member call >>attempts.log
        echo '{"error": {"code": 503, "message": "the order service is busy"}}'
        exit
    fi
    case $(member order) in
    A-17) echo '{"output": {"order": "A-17", "amount": 12.50, "email": "ann@example.com"}}' ;;
    B-42) echo '{"output": {"order": "B-42", "amount": 480.00}}' ;;
    *) echo '{"error": {"code": 404, "message": "there is no such order"}}' ;;
    esac
    ;;
refund)
    echo "$(member order) $(member amount) $(member currency)" >>refunds.log
    printf 'R-%s' "$(member order)"
    ;;
notify)
    printf '%s' "$(member email)"
    ;;
esac
