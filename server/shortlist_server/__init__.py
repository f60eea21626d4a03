"""The shortlist server. Each package imports only from those below it:

process      starts and stops the server
cluster      puts its shards on Ray
rpc          decodes a call, hands it on, and encodes the result
pools        the rules of each call
strategies   one file for each paper
acquisition  what a strategy is given and shares;  store: what is on disk
config       settings, tokens and quotas
"""
