# A rule's digest covers its code and its choice of inputs.
rerun-triggers: [mtime, params]
# An input that is newer but unchanged, as in a copied directory, reruns nothing.
max-checksum-file-size: 100G
rerun-incomplete: true
# Snakemake's lock outlives a killed run. Each output directory has one that ends with the process.
nolock: true
# A rule starts a subprocess itself if its job needs one, instead of a second Snakemake.
force-use-threads: true
keep-going: true
scheduler: greedy
