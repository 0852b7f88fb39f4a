apiVersion: v2
name: hearank
description: Ranks the hosts of a GPU fleet by their risk of failing
type: application
version: 0.1.0
appVersion: 0.1.0
