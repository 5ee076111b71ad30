on_call() {
    if [ "$calls" = 1 ]; then
        result '{"content":[{"type":"text","text":"found"}],"structuredContent":{"price":10.10,"account":null,"deep":{"z":1e3,"a":2}}}'
    else
        result '{"content":[{"type":"text","text":"drawn"},{"type":"image","data":"AA==","mimeType":"image/png"}]}'
    fi
}
