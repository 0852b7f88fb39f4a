"""Holding a reply to its route's schema."""

import jsonschema


def ask(client, route, name=None, body=None, **parameters):
    """The reply's JSON, which must have each key that the schema describes, and no other. `name` fills the path."""
    ((method, described),) = client.app.openapi()["paths"][route].items()
    reply = client.request(method, route.format(host=name, name=name), params=parameters, json=body)
    assert reply.status_code == 200, reply.text
    jsonschema.validate(reply.json(), _closed(described["responses"]["200"]["content"]["application/json"]["schema"]))
    return reply.json()


def _closed(schema):
    if isinstance(schema, list):
        return list(map(_closed, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: _closed(value) for key, value in schema.items()}
    # The scorecard's lists have a key for each ranking and share, such as `count@5%`.
    return inner | {"additionalProperties": False, "patternProperties": {"@": {}}} if "properties" in schema else inner
