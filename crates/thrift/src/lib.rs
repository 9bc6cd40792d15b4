//! Generated Thrift types and the SASL transport.
