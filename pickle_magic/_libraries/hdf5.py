"""h5py, PyTables and netCDF4."""

from pickle_magic._libraries.base import TypeAdvice

ENTRIES = [
    TypeAdvice(
        "h5py.* tables.* netCDF4.*",
        "an open HDF5 object",
        "an HDF5 file, group or dataset is a handle to a file that is open in this process",
        make="open the file",
        send="its path and the dataset's name",
        caveat="a small dataset can be read here with `[:]`",
    ),
]
