//! PMI-1, PMI-2 and PMIx servers over one key-value exchange. Internal to Slalom: no stable interface.
