"""The public classes and functions. They check arguments, and call the packages below.

Each class holds one `Source`, and gets its methods from a single line of bases:

    TFXIO (tfxio.py)                       `Project`, `TensorAdapter`, `ToTable`, statistics
      BuiltInTFXIO (built_in.py)           the schema and the tensors, taken from the Source
        FileTFXIO (file_tfxio.py)          the outputs of files
          RawFileTFXIO (raw_tfxio.py)      and of their undecoded records
        BeamRecordTFXIO (pcollections.py)  the outputs of records that a pipeline holds
"""
