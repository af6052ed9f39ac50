"""Reading the user's tables: columns of any dtype, their levels, and common mistakes."""
