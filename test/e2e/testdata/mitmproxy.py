"""Confines mitmproxy to the simulated clouds. ROUTES maps each host name that it serves to a URL on loopback."""

import json
import os
from urllib.parse import urlsplit

from mitmproxy import http

routes = {name: urlsplit(url) for name, url in json.loads(os.environ["ROUTES"]).items()}
allowed = {("127.0.0.1", url.port) for url in routes.values()}


def http_connect(flow):
    if flow.request.host not in routes:
        flow.response = http.Response.make(403)


def requestheaders(flow):
    request = flow.request
    if request.host in routes:
        # AWS signs the Host header, and Azure builds its links from it.
        url, header = routes[request.host], request.host_header
        request.scheme, request.host, request.port = url.scheme, url.hostname, url.port
        request.host_header = header


def server_connect(data):
    # This runs before any name is resolved.
    if data.server.address not in allowed:
        data.server.error = "only the simulated clouds may be reached"
    data.server.sni = "127.0.0.1"
