//! Explains two sets of state-dict keys by the renaming that maps one onto the other.
