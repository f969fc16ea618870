#!/usr/bin/env bash
# Records on a Hopper GPU what the committed PTX computes, and how many requests `divergence.ptx` makes.
# After a change to a kernel, first run: nvcc -arch=sm_90a -ptx NAME.cu
set -euo pipefail
cd "$(dirname "$0")"
out=${1:-.}

python3 record.py "$out"
kernels=$(grep -oP '\.entry \K\w+' divergence.ptx | paste -sd'|')
requests=l1tex__t_requests_pipe_lsu_mem_global_op
# A row for each kernel and metric: the name is its fifth field, and the metric, unit and value are its last.
ncu --csv --print-units base --clock-control none --kernel-name "regex:^($kernels)$" \
    --metrics "${requests}_ld.sum,${requests}_st.sum" python3 record.py "$(mktemp -d)" |
    sed -nE 's/^("[^"]*",){4}"(\w+)".*"(l1tex[^"]*)","[^"]*","([0-9,]+)".*/\2 \3 \4/p' | tr -d , >"$out/divergence.txt"
