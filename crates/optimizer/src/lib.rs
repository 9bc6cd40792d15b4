//! Plan rules that skep adds to DataFusion's.
