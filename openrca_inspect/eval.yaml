title: "OpenRCA: Can Large Language Models Locate the Root Cause of Software Failures?"
description: >
  335 failures in three software systems. From metrics, traces and logs, a model with a
  persistent Python tool must name each failure's time, component and reason.
group: Coding
version: "3-A"
contributors:
  - openrca-inspect
tasks:
  - name: openrca
    dataset_samples: 335
  - name: bank
    dataset_samples: 136
  - name: telecom
    dataset_samples: 51
  - name: market
    dataset_samples: 148
