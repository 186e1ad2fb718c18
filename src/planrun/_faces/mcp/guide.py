"""What a model is told of plans. It is in the model's context on every turn, so each word has to earn its place.

Some hosts show no instructions, so the grammar and the example are in `run_plan`'s description.
"""

import msgspec

from planrun._plan.nodes import CEL

INSTRUCTIONS = """\
1. Call list_capabilities. Heed each tool's paging and units. If no result shape is shown, call a read-only tool \
once to see it; never guess keys.
2. Send the whole job to run_plan. Read and test before you write.
3. If it is refused, nothing ran: mend it and resend. If it failed, leave its side_effects out of the next plan."""

EXAMPLE = {
    "op": "sequence",
    "children": [
        {
            "op": "repeat",
            "with": {"at": ""},
            "children": [{"op": "do", "cap": "shop.orders", "args": {"cursor": {CEL: "at"}}, "bind": "p"}],
            "until": "p.structured.next == null",
            "next": {"at": {CEL: "p.structured.next"}},
            "result": "p.structured.orders",
            "bind": "pages",
        },
        {
            "op": "for_each",
            "in": "pages.data.flatten().filter(o, o.late)",
            "as": "o",
            "children": [
                {
                    "op": "do",
                    "cap": "shop.refund",
                    "args": {"id": {CEL: "o.id"}, "note": {"$template": "Sorry, ${o.name}"}},
                }
            ],
            "result": "o.cents",
            "bind": "paid",
        },
    ],
    "result": "{'count': size(paid.data), 'dollars': sum(paid.data) / 100.0}",
}

RUN_PLAN = (
    """\
Run many tool calls as one plan. With any mistake, nothing runs. Only the root's output comes \
back, so compute the answer in its result. A plan is one node:
{op:"do",cap:"provider.tool",args,retry?:N,until?:CEL,every?:seconds} until polls a read-only tool, tests \
`result`, needs timeout
{op:"sequence"|"parallel"|"fallback"|"race",children} sequence stops at a failure; fallback, at a success
{op:"for_each",in:CEL,as:"x",children,max_parallel?,fail_fast?:true}
{op:"repeat",with:{name:value},children,until:CEL,next:{name:value},max?:1000} for paging and running state; \
after each turn: until, then next
{op:"do",task:"text for a coding agent",check?:[argv],isolate?}
Any node: bind:"name", when:CEL (false skips it), expect:CEL (tests `result` afterwards; false fails it), \
timeout:seconds, op_id. With children: result:CEL (becomes its data), finally:[nodes]. \
Root: inputs:{name:JSON Schema}, read as input.name.
To abort: cap executor.fail {message}, with when. Saved plans are tools: plans.NAME.
In args, with and next, values are literal, except {"$cel":"expr"} and {"$template":"text ${expr}"}, at any depth. \
run_command's command cannot be computed: use argv, env or stdin.
A bound name is a record, not the value: .structured (the tool's structured content), .data (the text parsed as \
JSON, or the computed result), .text, .lines (drops blank lines; to keep them, .text.split('\\n')), .resources, .ok, \
.failure.message, .items (records of a loop's turns or parallel's children). Later nodes see it, but not parallel \
siblings. A skipped node has no output: test .ok first. To name a value: {op:"sequence",children:[],result:CEL,bind}.
In a loop, result is computed for each turn and .data is their list. Names bound inside end with the turn: total \
with sum or reduce afterwards. A failed loop's data is null. To go past a failure, put the step (or the loop, \
with fail_fast:false) in a fallback before an empty sequence, then read .ok (or .items.filter(i,i.ok)).
CEL, not JS or Python: && || ! a?b:c, x in list, has(m.k), m.?k.orValue(d) (for absent, not null), {'k':v}. \
7/2 is 3; 7/2.0 is 3.5. Text and numbers never mix: string(n) int(s) double(s).
Lists: map(x,e) filter(x,c) exists(x,c) all(x,c) sortBy(x,key) groupBy(x,key) (a map of lists) \
reduce(acc,x,start,step) transformList(i,x,e) size sum min max sort reverse distinct flatten join(sep) head(n) \
tail(n) range(n)
Maps: keys values merge(a,b) transformMap(k,v,e)
Text: split trim replace contains startsWith endsWith substring lowerAscii upperAscii matches(re) \
regex.extractAll(s,re) regex.replace(s,re,to) '%.2f'.format([x]) url_encode json(v) parse_json(s) find_json(s) (in \
prose) parse_csv(s) (maps of texts)
round(x,digits) abs math.ceil timestamp(s) duration('24h') run.started run.id
Example, refund each late order on every page:
"""
    + msgspec.json.encode(EXAMPLE).decode()
    + """
After wait_ms (45000) it goes on: call get_run. detach: it outlives this server."""
)
