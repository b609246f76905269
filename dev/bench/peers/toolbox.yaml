kind: source
name: app
type: mongodb
uri: ${MONGO_URI}
---
kind: tool
name: get
type: mongodb-find-one
source: app
description: One ticket.
database: ${DATABASE}
collection: Ticket
filterPayload: '{"_id": {{json .id}}}'
filterParams:
  - {name: id, type: string, description: Its id.}
---
kind: tool
name: rows
type: mongodb-find
source: app
description: The newest tickets of a queue.
database: ${DATABASE}
collection: Ticket
filterPayload: '{"queue": {{json .queue}}}'
filterParams:
  - {name: queue, type: string, description: The queue.}
sortPayload: '{"_created_at": {{json ._created_at}} }'
sortParams:
  - {name: _created_at, type: integer, description: The direction., default: -1}
limit: 50
---
kind: tool
name: count
type: mongodb-aggregate
source: app
description: How many tickets are open.
database: ${DATABASE}
collection: Ticket
pipelinePayload: '[{"$match": {"status": "open"}}, {"$count": "count"}]'
pipelineParams: []
---
kind: tool
name: group
type: mongodb-aggregate
source: app
description: Tickets by status.
database: ${DATABASE}
collection: Ticket
pipelinePayload: '[{"$group": {"_id": "$status", "count": {"$sum": 1} } }, {"$sort": {"_id": 1} }]'
pipelineParams: []
