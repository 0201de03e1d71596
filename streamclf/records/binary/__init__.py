"""Avro and Protobuf become MessagePack, so that they flatten exactly as JSON does.

The formats' own libraries read each schema into a layout. Kernels read the records, because a
Python object for each value would cost several times the rest of the service.
"""
