# An MCP server with the tool `t`. A test redefines its `on_*` functions in the file `habits`.
# It notes each line that it reads in `heard`, and each start in `starts`.

say() { printf '%s\n' "$1"; }
result() { say "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":$1}"; }
error() { say "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":$1,\"message\":\"no luck\"}}"; }
text() { result "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
structured() { result "{\"content\":[],\"structuredContent\":$1}"; }
tools() { result "{\"tools\":[$1]${2:+,\"nextCursor\":\"$2\"}}"; }
hear() { IFS= read -r line && say "$line" >> heard; }

tool='{"name":"t","inputSchema":{"type":"object"}}'
offers='{}'
on_initialize() {
    result "{\"protocolVersion\":\"2025-06-18\",\"capabilities\":{\"tools\":$offers},\"serverInfo\":{\"name\":\"s\",\"version\":\"1\"}}"
}
on_discover() { error -32601; }
on_list() { tools "$tool"; }
on_call() { text done; }
on_end() { :; }

. ./habits
echo $$ >> starts
calls=0
lists=0
while hear; do
    id=${line#*\"id\":}
    id=${id%%[!0-9]*}
    case $line in
    *'"method":"initialize"'*) on_initialize ;;
    *'"method":"server/discover"'*) on_discover ;;
    *'"method":"tools/list"'*) lists=$((lists + 1)) && on_list ;;
    *'"method":"tools/call"'*) calls=$((calls + 1)) && on_call ;;
    esac
done
on_end
