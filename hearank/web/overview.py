"""What holds for many routes. The schema carries it to `/docs` and the manual, so it keeps to paragraphs and `code`."""

from hearank.web.alerts import MAX_NOTIFICATION_MIB
from hearank.web.scores import MAX_PLACEMENT_MIB

DESCRIPTION = f"""\
`hearank serve` answers from the newest list in the store. Bodies and replies are JSON, and times are UTC. A reply is
what the matching command prints with `--format json`, though `gpus`, `incidents` and `actions` print only its rows.
Later releases may add keys, and take none away. The page is at `/`, and the schema at `/openapi.json`.

## Access

The server listens on 127.0.0.1. On any other address it refuses to start without a token or client certificates, unless
`serve.allow_unauthenticated` lets anyone who can connect read the list. Restart it after changing a token, a
certificate or the configuration.

With a token, from `serve.token_file` or `HEARANK_TOKEN`, programs send `Authorization: Bearer TOKEN` and a browser is
asked to sign in. `/healthz`, `/readyz`, `/docs` and `/openapi.json` stay open. Set `serve.tls_cert_file` and
`serve.tls_key_file` so that the token is encrypted.

With `serve.client_ca_file` too, every connection needs a client certificate. That is the way for kube-scheduler, which
cannot send a token, so the extenders then need the certificate alone.

## Freshness

A reply that comes from the list has the headers `X-Hearank-As-Of`, `X-Hearank-Stale` and `ETag`, and under `/v1` its
body has `as_of` and `stale` too. Send the ETag back in `If-None-Match` to get 304 until the list changes or goes stale.

The server looks for a new list, new pins and a new topology every `serve.reload_every`, and answers each request from
one whole list. If the newest cannot be read, the last sound one is served, with the diagnostic `list.damaged`. While a
list is held, hosts keep their order from before the hold. The server also starts on an empty folder, and becomes ready
once the first run has filled it.

## Errors

An error is `{{"detail": "..."}}`, which says what is wrong and how to mend it. Its status is 401 for a missing or wrong
token, 429 after too many wrong ones, 404 for something that does not exist, 413 for a body that is too large, 422 for a
request that cannot be met, and 503 while there is no list.

## Limits

A placement's body may have {MAX_PLACEMENT_MIB} MiB, a notification's {MAX_NOTIFICATION_MIB} MiB, and an extender's
`serve.max_body_mib`. A request may name 100,000 nodes, in up to 253 characters each. One process answers all requests,
so a very large body delays the others. For more capacity, run more replicas, which give the same ETags."""

_ROUTES_ABOUT = {
    "scores": """\
These answer from the list, and are quick. A filter that leaves no host is refused. Only a placement whose job profile
waits for repairs reads the history, for the mean repair time.""",
    "history": """\
These answer from the whole history, one at a time. The first request after a change takes as much time and memory as
the command would, and the route then keeps that answer for up to 10 minutes. So to go through many hosts, ask
`/v1/hosts` and not `/v1/explain`.""",
    "acting": """\
These make changes, so they need the token for writing, from `serve.write_token_file` or `HEARANK_WRITE_TOKEN`.
Repeating a request changes nothing, and gives 200 with `"changed": false`. Send an `Idempotency-Key` to make that hold
for a late retry too, which would otherwise overrule an undoing, or answer for a newer fault.

403 means that acting is off, that the token is the one for reading, or that another site's page sent the request. After
a 404, do not retry: the action may have ended by itself. 409 means that there is another answer or pin to undo first,
or that the key came with another request. 415 means that the body was not declared as JSON. 503 means that the store is
read-only or, with `Retry-After`, busy.""",
    "extender": """\
kube-scheduler and Volcano call these, each in its own format. They never give 503: with no list they are neutral.""",
    "refresh": "Alertmanager calls this as a webhook. An alert is no evidence: it only has the sources read sooner.",
    "health": "These are for probes and for Prometheus.",
}
TAGS = [{"name": name, "description": description} for name, description in _ROUTES_ABOUT.items()]
