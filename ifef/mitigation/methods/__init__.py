"""The methods of ``ifef mitigate``. ``registry`` lists them."""
